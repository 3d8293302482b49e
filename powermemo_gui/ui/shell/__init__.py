"""The main window, its menus and actions, and the application state."""
