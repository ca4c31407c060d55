pypi: triton
file: requirements.txt
