"""The drawing behind `cvxou.plots` and the HTML report."""
