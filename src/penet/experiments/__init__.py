"""Many runs of the other commands: sweeps and the ablation."""
