"""``python -m napari_fcm`` is the ``napari-fcm`` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="napari-fcm")
