"""Other ways to find a network. Each takes a list of paths and a number of lags.

Each returns scores as [target, source], and p-values if it has any. With `same_step`, the scores cover
influences within a step as well.
"""

import warnings

import lingam
import numpy as np
import pandas as pd
from scipy import stats
from tigramite import data_processing
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI


def filled(path):
    """None of the peers takes missing cells, so they are interpolated."""
    return pd.DataFrame(path).interpolate(limit_direction="both").to_numpy()


def granger(paths, lags, same_step=False):
    """The F test of each source's lags, in a vector autoregression on all the series."""
    d = paths[0].shape[1]
    windows = np.concatenate([np.lib.stride_tricks.sliding_window_view(x, lags + 1, axis=0) for x in paths])
    windows = windows - windows.mean(axis=0)
    past, present = windows[:, :, :-1].reshape(len(windows), -1), windows[:, :, -1]
    inverse, dof = np.linalg.pinv(past.T @ past), max(len(past) - d * lags - 1, 1)
    coef = inverse @ past.T @ present
    variances = np.sum((present - past @ coef) ** 2, axis=0) / dof
    blocks, coef = inverse.reshape(d, lags, d, lags)[range(d), :, range(d)], coef.reshape(d, lags, d)
    scores = np.einsum("jki,jkl,jli->ij", coef, np.linalg.pinv(blocks), coef) / (lags * variances[:, None])
    return scores, stats.f.sf(scores, lags, dof)


def pcmci(paths, lags, same_step=False):
    """tigramite's, with partial correlations. Its same-step links have no direction."""
    with warnings.catch_warnings(action="ignore"):
        frame = data_processing.DataFrame(dict(enumerate(paths)), analysis_mode="multiple")
        found = PCMCI(frame, ParCorr()).run_pcmci(tau_min=0 if same_step else 1, tau_max=lags, pc_alpha=0.05)
    used = slice(0 if same_step else 1, None)
    p_values = np.minimum(lags * found["p_matrix"][:, :, used].min(axis=2), 1)
    return np.abs(found["val_matrix"][:, :, used]).max(axis=2).T, p_values.T


def varlingam(paths, lags, same_step=False):
    """lingam's, on the standardised paths joined end to end."""
    with warnings.catch_warnings(action="ignore"):
        model = lingam.VARLiNGAM(lags, criterion=None).fit(stats.zscore(np.vstack(paths)))
    return np.abs(model.adjacency_matrices_[0 if same_step else 1 :]).max(axis=0), None


PEERS = {"Granger": granger, "PCMCI": pcmci, "VARLiNGAM": varlingam}
