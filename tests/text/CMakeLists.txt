trireme_test(text SOURCES golden_test.cpp loading_test.cpp property_test.cpp LIBRARIES rapidcheck)
