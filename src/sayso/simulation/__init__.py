"""What a policy would say to recorded or example calls. No tool is called."""
