"""The starter `code-review`: static checks of TypeScript, JavaScript and Python, with no model."""
