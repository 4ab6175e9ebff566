"""Short cuts for speed. Each gives what a general route in `kernels` gives, or declines.

| short cut | for | in place of |
|---|---|---|
| `batch`, `lazy_matrix` | wide tables, and long ones | LAPACK's QR, in `factor` |
| `recursion`, `covariance` | long histories | `filtering`, then `stacks.solve_stack` |
| `single_row` | one row of a stream | a whole `update` or `predict` |
"""
