name: napari-fcm
display_name: Fuzzy c-means
