"""Extension API servers. All but `launch` is loaded with the first APIService that names a Service."""
