"""Charts and the report page. matplotlib and jinja2 are imported only when one is made."""
