"""What those who run the gate look at: its tools, its halts and how well review works."""
