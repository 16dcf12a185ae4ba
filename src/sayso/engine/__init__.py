"""Internal. The use cases, a module each. Only `dispatch` calls a tool's write."""
