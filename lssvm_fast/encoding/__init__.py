"""Raw tables to matrices: `parser` types the columns; `encoder` imputes and expands them."""
