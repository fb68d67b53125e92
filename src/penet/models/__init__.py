"""The centre-point network, its losses, and the CPEN and FPEN LightningModules."""
