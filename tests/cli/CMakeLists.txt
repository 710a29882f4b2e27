trireme_test(cli LIBRARIES test_doubles test_program test_s3 EXCEPT "^program")
