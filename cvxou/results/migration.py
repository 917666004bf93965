"""Format 1 as format 2. Its model is the plain one, and it has no clock, evidence or diagnostics."""

from typing import Any

import numpy as np

from cvxou.results.inference import two_sided


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    model, names, validation = old["model"], old["names"], old["validation"]
    zeros, no_columns = [0.0] * len(names), np.empty((len(names), 0)).tolist()
    uncertainty = old["uncertainty"]
    if uncertainty is not None:
        estimate, stderr = (np.array(uncertainty[key], float) for key in ("estimate", "stderr"))
        p_values = two_sided(estimate, stderr, float(uncertainty["dof"]))
        np.fill_diagonal(p_values, np.nan)
        uncertainty = uncertainty | {"p_values": p_values.tolist(), "effect_stderr": no_columns}
    last_path = max(len(model["path_centres"]) - 1, 0)
    return old | {
        "model": model
        | {
            "coef": model["drift"],
            "diffusion": model["noise_cov"],
            "baseline": {"coef": no_columns, "frequencies": [], "trend": [], "shifts": []},
            "drivers": {"loadings": no_columns, "effect": [], "persistence": [], "gain": []},
            "measurement_var": zeros,
            "fast_rates": zeros,
            "outlier_shares": zeros,
            "input_centre": [],
            "input_persistence": [],
        },
        "uncertainty": uncertainty,
        "lam_rule": "tuned on held-out data" if validation and validation["lams"] else "not tuned",
        "clock": {"dt": model["dt"], "unit": old["unit"]},
        "recent": {"values": [old["last"]], "steps": [0.0], "times": [0.0], "paths": [last_path]}
        | {"start": 0, "lead": 0},
        "codes": [],
        "columns": names,
        "input_names": [],
        "findings": [],
        "evidence": None,
        "path_sums": None,
    }
