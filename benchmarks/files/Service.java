import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.util.Arrays;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Tomcat on the port in its argument. It answers GET /?ms=30 after 30 ms of CPU time. */
public class Service extends HttpServlet {
    // As a runtime that sizes itself at its start sees them.
    private static final int PROCESSORS = Runtime.getRuntime().availableProcessors();

    public static void main(String[] arguments) throws Exception {
        String folder = Files.createTempDirectory("tomcat").toString();
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(folder);
        tomcat.setPort(Integer.parseInt(arguments[0]));
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        Context context = tomcat.addWebapp("", folder);
        Tomcat.addServlet(context, "work", new Service());
        context.addServletMappingDecoded("", "work");
        tomcat.start();
        tomcat.getServer().await();
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long end = clock.getCurrentThreadCpuTime() + 1_000_000 * Long.parseLong(request.getParameter("ms"));
        int[] numbers = new int[1000];
        while (clock.getCurrentThreadCpuTime() < end) {
            Arrays.setAll(numbers, index -> index * 7919 % 1009);
            Arrays.sort(numbers);
        }
        response.getWriter().println("java" + Runtime.version() + " " + PROCESSORS);
    }
}
