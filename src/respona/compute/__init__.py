"""Compiling, vectors, devices, threads, processes and memory."""
