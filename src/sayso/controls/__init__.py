"""What switches tools off and on: halts and accepted builds."""
