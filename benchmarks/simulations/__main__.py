"""Usage: python -m benchmarks.simulations [TOPIC ...]"""

import argparse
import importlib
import pkgutil

from benchmarks import simulations


def main():
    topics = [module.name for module in pkgutil.iter_modules(simulations.__path__) if not module.name.startswith("_")]
    parser = argparse.ArgumentParser(prog="make simulate ARGS=", description="Run all topics, or the named ones.")
    parser.add_argument("topics", nargs="*", choices=topics)
    for topic in parser.parse_args().topics or topics:
        importlib.import_module(f"{simulations.__name__}.{topic}").main()


if __name__ == "__main__":
    main()
