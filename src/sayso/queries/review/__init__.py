"""What a reviewer is shown of one request or one plan, before deciding and afterwards."""
