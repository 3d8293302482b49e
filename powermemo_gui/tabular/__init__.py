"""The one reader of delimited tables and workbooks, as people and instruments save them."""
