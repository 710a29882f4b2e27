trireme_test(store LIBRARIES test_s3 OpenSSL::Crypto Threads::Threads)
