"""One package for each page. Pages share data through `ApplicationState`, and never import each other."""
