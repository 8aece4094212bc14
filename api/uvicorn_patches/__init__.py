"""Everything that relies on uvicorn's internals. Check it before allowing a newer uvicorn."""
