trireme_test(import LIBRARIES test_program)
