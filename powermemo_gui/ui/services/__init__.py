"""Objects that pages share: background tasks, the recording session, prompts and preferences."""
