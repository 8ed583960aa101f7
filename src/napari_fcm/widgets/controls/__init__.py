"""The fields, forms, tables and plots that several panels share."""
