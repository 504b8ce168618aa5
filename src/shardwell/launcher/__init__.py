"""Starting and stopping Prefect's server and Dask's cluster. Private."""
