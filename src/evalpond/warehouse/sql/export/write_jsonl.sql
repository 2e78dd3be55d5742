COPY ({query}) TO {file} (FORMAT json)
