/* C++ values in markers, for test_markers.py. */
#include <chrono>
#include <string>
#include <string_view>
#include <tacho.h>

TACHO_MARKER_TYPE(mixed, ("Mixed", .groups = 1, .description = "Settings in any order"),
                  TACHO_TEXT("string", .searchable = true, .label = "String"), TACHO_TEXT("view"),
                  TACHO_TEXT16("wide"), TACHO_DURATION("took"), TACHO_TIME("at"), TACHO_U8("level"),
                  TACHO_POINTER("nothing"));

enum class level {
    high = 3
};

int main()
{
    using namespace std::chrono_literals;
    TACHO_ZONE_DATA("zone", tacho_text_marker, std::string(40, 'z'));
    TACHO_MARK_DATA_WITH("mixed", (.flow = 2, .name = std::string(30, 'n').c_str()), mixed,
                         std::string(40, 's'), std::string_view("abcdef").substr(1, 3),
                         std::u16string(u"\u00e9"), 1500us, std::chrono::steady_clock::now(),
                         level::high, nullptr);
    TACHO_GAUGE("gauge", 1.5F);
    TACHO_COUNTER_WITH("counter", (.format = TACHO_FORMAT_BYTES), 2U);
}
