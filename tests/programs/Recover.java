// The JVM turns faults into NullPointerException and StackOverflowError.
public class Recover {
    static int length(String text) {
        return text.length();
    }

    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    public static void main(String[] arguments) {
        int caught = 0;
        for (int i = 0; i < 1000000; i++) {
            try {
                length(i % 1000 == 999 ? null : "text");
            } catch (NullPointerException exception) {
                caught++;
            }
        }
        try {
            recurse(0);
        } catch (StackOverflowError error) {
            System.out.println(caught);
        }
    }
}
