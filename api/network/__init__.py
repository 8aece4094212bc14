"""Before a request is answered: where the server listens, who may ask, and for how long."""
