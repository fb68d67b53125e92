"""What `source=` may name: photos, videos and orthomosaics."""
