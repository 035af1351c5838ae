"""One module per command. Each imports what does the work only when it runs, so that services stay small."""
