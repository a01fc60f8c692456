"""`python -m hevcl`"""

from hevcl.cli import main

if __name__ == "__main__":
    main()
