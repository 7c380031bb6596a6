"""Files: images, boxes, landmarks and models."""
