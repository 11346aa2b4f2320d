"""Time the exported graphs against native kernels. docs/performance.md gives the method."""
