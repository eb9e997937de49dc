"""The routes. Each declares the types that it takes and gives, and the OpenAPI description is made from those."""
