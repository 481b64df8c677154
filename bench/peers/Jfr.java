import java.nio.file.Path;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;
import jdk.jfr.StackTrace;

/** A zone and a marker in JDK Flight Recorder. Prints the nanoseconds of each, a round a line. */
public final class Jfr {
    private static final int ROUNDS = 60;
    private static final int WARMING_ROUNDS = 20;
    private static final int TIMES = 20_000;

    @Name("Zone")
    @StackTrace(false)
    static final class Zone extends Event {}

    @Name("Request")
    @StackTrace(false)
    static final class Request extends Event {
        long id;
        int status;
        String path;
    }

    private static void zones() {
        for (int i = 0; i < TIMES; i++) {
            Zone zone = new Zone();
            zone.begin();
            zone.commit();
        }
    }

    private static void markers() {
        for (int i = 0; i < TIMES; i++) {
            Request request = new Request();
            request.id = i;
            request.status = 200;
            request.path = "/index/home.html";
            request.commit();
        }
    }

    private static double time(Runnable work) {
        long start = System.nanoTime();
        work.run();
        return (double) (System.nanoTime() - start) / TIMES;
    }

    public static void main(String[] arguments) throws Exception {
        try (Recording recording = new Recording()) {
            recording.start();
            for (int round = 0; round < ROUNDS; round++) {
                String line = time(Jfr::zones) + " " + time(Jfr::markers);
                if (round >= WARMING_ROUNDS) {
                    System.out.println(line);
                }
            }
            recording.dump(Path.of(arguments[0]));
        }
        System.err.println(ROUNDS * TIMES);
    }
}
