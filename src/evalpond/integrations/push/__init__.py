"""The push protocol: sending experiments to a server, and receiving them."""
