"""Where rows come from: files and Kafka topics."""
