"""`python -m rocreport`."""

from rocreport.cli import main

if __name__ == "__main__":
    main()
