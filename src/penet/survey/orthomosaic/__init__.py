"""An orthomosaic and a layer of marks as a label set, with no cameras or cloud."""
