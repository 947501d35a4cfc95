"""OpenAPI v2 and v3. All of it is loaded and made when a client first asks for a document."""
