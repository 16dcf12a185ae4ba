@id("coders-use-the-workspace")
permit (principal in Role::"coders", action, resource);

@id("nobody-writes-into-git") @reason("Files in .git are not the agent's to write.")
forbid (principal, action == Action::"write_file", resource)
when { context.args.path like "*.git/*" };
