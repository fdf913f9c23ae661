"""What the tests share: running the tool and its jobs, generators of inputs, and oracles."""
