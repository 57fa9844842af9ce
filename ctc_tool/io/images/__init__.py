"""Movies and label images in every supported format."""
