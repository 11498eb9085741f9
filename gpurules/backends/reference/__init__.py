"""The backend that defines the contract. It uses only the array API, so it runs on CuPy too."""
