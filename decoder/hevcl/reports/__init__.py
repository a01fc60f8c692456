"""Results as the user gets them: objects, text, charts, pages and saved files."""
