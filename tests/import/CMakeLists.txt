trireme_test(import LIBRARIES test_program test_s3)
