"""The request and response formats of model APIs, one module each. `registry` lists them."""
