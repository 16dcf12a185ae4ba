"""What the gate does about writes that a restored database may have forgotten."""
